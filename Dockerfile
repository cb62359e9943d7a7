FROM docker.io/library/python:3.11-slim-bookworm

COPY . /src
# A new volume at /data takes that folder's owner, so the web server can write to it.
RUN pip install --no-cache-dir --disable-pip-version-check -c /src/constraints.txt /src \
 && rm -r /src \
 && useradd --uid 10001 rps \
 && install -d -o rps /data

USER 10001
ENTRYPOINT ["rps"]
CMD ["--help"]
