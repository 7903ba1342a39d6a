# The control plane and its gateway, for deploy/kubernetes/control-plane.yaml. Work runs in images of its own.
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY src src
RUN python -m venv /opt/gpupool && /opt/gpupool/bin/pip install --no-cache-dir --constraint constraints.txt '.[kubernetes]'

FROM python:3.12-slim
COPY --from=build /opt/gpupool /opt/gpupool
RUN useradd --uid 10001 --user-group --no-create-home gpupool && install -d -o gpupool /var/lib/gpupool
ENV PATH=/opt/gpupool/bin:$PATH GPUPOOL_HOME=/var/lib/gpupool/home
USER 10001
EXPOSE 8470 8480
CMD ["gpupool", "up", "--host", "0.0.0.0", "--gateway-host", "0.0.0.0"]
