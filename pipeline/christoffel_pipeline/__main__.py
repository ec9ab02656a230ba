"""``python -m christoffel_pipeline`` is the ``christoffel`` command."""

from christoffel_pipeline.cli import command

command()
