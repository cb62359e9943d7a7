FROM docker.io/library/python:3.11-slim-bookworm

COPY . /src
RUN pip install --no-cache-dir --disable-pip-version-check -c /src/constraints.txt /src \
 && rm -r /src \
 && useradd --uid 10001 rps

USER 10001
ENTRYPOINT ["rps"]
CMD ["--help"]
