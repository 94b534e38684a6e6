# docker build --file portable/Dockerfile --tag recsys .
# docker run --publish 8000:8000 --env RECSYS_TOKEN --volume ~/shop/releases:/releases:ro recsys
FROM python:3.14-slim
RUN --mount=target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt /source/portable
USER nobody
EXPOSE 8000
ENTRYPOINT ["recsys", "serve", "--host", "0.0.0.0", "--release", "/releases"]
