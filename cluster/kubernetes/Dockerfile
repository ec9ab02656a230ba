# From the repository's root:   docker build -f cluster/kubernetes/Dockerfile -t christoffel:latest .
FROM python:3.13-slim
COPY pyproject.toml README.md /opt/source/
COPY christoffel /opt/source/christoffel
COPY pipeline /opt/source/pipeline
COPY cluster/nightly/nightly.sh /usr/local/bin/
RUN pip install --no-cache-dir "/opt/source[s3]" && useradd --create-home --uid 1000 christoffel
USER 1000
WORKDIR /data
CMD ["christoffel", "--help"]
