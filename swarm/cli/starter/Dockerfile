# ringswarm is not on PyPI, so the image installs it from a wheel. In your clone of ringswarm, run:
#   uv build --wheel --out-dir THIS_FOLDER/wheels
FROM python:3.13-slim

COPY wheels/ringswarm-*.whl /tmp/wheels/
# Add other extras, and the packages that your tools need, to this line.
RUN pip install --no-cache-dir "$(ls -t /tmp/wheels/*.whl | head -n 1)[server,postgres]"

# Stored threads know their team by its folder's name, so keep this the same.
WORKDIR "/srv/FOLDER_NAME"
RUN useradd --create-home swarm && chown swarm .
USER swarm
COPY --chown=swarm . .
ENV SWARM_TEAM=team.toml

EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/health')"]
CMD ["swarm", "serve", "--host", "0.0.0.0"]
