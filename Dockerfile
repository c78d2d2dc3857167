FROM python:3.11-slim-bookworm AS build
# Which extras to install, as in --build-arg EXTRAS=cluster,slack,otel
ARG EXTRAS=cluster
RUN pip install --no-cache-dir uv
COPY . /src
WORKDIR /src
# Feishu's SDK has 10,000 generated modules that are seldom imported; their bytecode is dropped.
RUN uv venv --python python3 /opt/crewgate \
 && uv pip install --no-cache --compile-bytecode --python /opt/crewgate -c constraints.txt ".[${EXTRAS}]" \
 && find /opt/crewgate -path '*/lark_oapi/api/*' -name __pycache__ -prune -exec rm -r {} +

FROM python:3.11-slim-bookworm
# The sandbox needs bubblewrap, and `repos` git and ssh; tini reaps what agents' commands leave behind.
RUN apt-get update \
 && apt-get install -y --no-install-recommends bubblewrap git openssh-client tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home crewgate \
 && install -d -o crewgate -g crewgate /team
COPY --from=build /opt/crewgate /opt/crewgate
ENV PATH=/opt/crewgate/bin:$PATH CREWGATE_DIR=/team CREWGATE_HOST=0.0.0.0 CREWGATE_PORT=8080
USER 10001
WORKDIR /team
VOLUME /team
EXPOSE 8080
HEALTHCHECK --interval=15s --timeout=8s --start-period=30s \
  CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['CREWGATE_PORT'])); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["tini", "--", "crewgate"]
CMD ["serve"]
