"""The outlier detector and the Nyström features, as scikit-learn users meet them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS, pairwise_kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from christoffel import InputError
from christoffel.estimators import LeverageNystroem, LeverageOutlierDetector


@parametrize_with_checks([LeverageOutlierDetector(), LeverageNystroem(n_components=7)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_detector_flags_planted_rows_in_a_pipeline_whatever_the_units():
    x = np.random.default_rng(0).normal(size=(600, 3))
    x[:3] = 9 * np.eye(3)
    pipeline = make_pipeline(StandardScaler(), LeverageOutlierDetector())
    labels = pipeline.fit_predict(x)
    assert (labels[:3] == -1).all()
    assert (labels == -1).sum() <= 6
    rescaled = x * [1e-6, 1, 1e9] + 5
    detector = pickle.loads(pickle.dumps(LeverageOutlierDetector().fit(rescaled)))
    np.testing.assert_allclose(detector.score_samples(rescaled), pipeline.score_samples(x), atol=0.05)
    assert detector.reasons(rescaled[:3]).argmax(axis=1).tolist() == [0, 1, 2]


def test_detector_leaves_fitted_rows_out_so_that_new_rows_compare():
    old, new = np.random.default_rng(1).normal(size=(2, 800, 8))
    detector = LeverageOutlierDetector(alpha=0.1).fit(old)
    for rows in (old, new):
        assert (detector.predict(rows) == -1).mean() == pytest.approx(0.1, abs=0.04)


def test_detector_ignores_rows_without_weight():
    x = np.random.default_rng(2).normal(size=(500, 2))
    x[:100] += 20
    detector = LeverageOutlierDetector().fit(x, weights=np.arange(500) >= 100)
    assert (detector.predict(x[:100]) == -1).all()


@pytest.mark.parametrize("alpha", [0, 1, "auto"])
def test_detector_refuses_a_bad_level(alpha):
    with pytest.raises(InputError, match="alpha"):
        LeverageOutlierDetector(alpha=alpha).fit(np.eye(3))


@pytest.mark.parametrize("kernel", [*sorted(PAIRWISE_KERNEL_FUNCTIONS), lambda x, y: np.minimum(x, y).sum()])
def test_nystroem_takes_every_kernel_of_its_namesake(kernel):
    x = np.random.default_rng(3).random((80, 3))
    features = LeverageNystroem(kernel, n_components=30, random_state=0).fit(x)
    assert features.get_params() == Nystroem(kernel, n_components=30, random_state=0).get_params()
    assert len(set(features.component_indices_)) == 30
    np.testing.assert_array_equal(features.components_, x[features.component_indices_])
    mapped = features.transform(x)
    assert mapped.shape == (80, 30)
    if kernel not in ("sigmoid", "additive_chi2"):
        assert np.abs(mapped @ mapped.T - pairwise_kernels(x, metric=kernel)).mean() < 0.02


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_nystroem_covers_rare_clusters_that_a_uniform_draw_misses(container):
    x = np.random.default_rng(4).normal(scale=0.3, size=(10_000, 2))
    x[:100, 0] += 5 * (1 + np.arange(100) // 20)
    errors = [
        1
        - (kind(n_components=60, random_state=0).fit(container(x)).transform(x[:100]) ** 2).sum(axis=1).mean()
        for kind in (LeverageNystroem, Nystroem)
    ]
    assert errors[0] < 0.05 < 0.5 < errors[1]


def test_nystroem_keeps_column_names_in_a_pipeline():
    frame = pd.DataFrame(np.random.default_rng(5).normal(size=(300, 2)), columns=["a", "b"])
    pipeline = make_pipeline(LeverageNystroem(n_components=50, random_state=0), Ridge(1e-3))
    assert pipeline.fit(frame, np.sin(frame.a)).score(frame, np.sin(frame.a)) > 0.99
    assert list(pipeline[0].feature_names_in_) == ["a", "b"]
    assert len(pipeline[0].get_feature_names_out()) == 50
