FROM python:3.15-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/memloft \
    && /opt/memloft/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres]' \
    && MEMLOFT_MODEL_DIR=/opt/memloft/model /opt/memloft/bin/memloft model install

FROM python:3.15-slim
RUN useradd --uid 10001 --user-group --no-create-home memloft \
    && install --directory --owner memloft --group memloft --mode 700 /data
COPY --from=build /opt/memloft /opt/memloft
ENV PATH="/opt/memloft/bin:$PATH" MEMLOFT_DATA=/data MEMLOFT_MODEL_DIR=/opt/memloft/model
USER 10001:10001
VOLUME /data
EXPOSE 7420
HEALTHCHECK --interval=10s --timeout=10s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 7420); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["memloft"]
CMD ["serve", "--host", "0.0.0.0"]
