FROM python:3.14-slim-bookworm AS build
# For other engines and buckets: --build-arg EXTRAS=postgres,snowflake,s3
ARG EXTRAS=postgres
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m venv /opt/tidegauge && /opt/tidegauge/bin/pip install --no-cache-dir ".[${EXTRAS}]"

FROM python:3.14-slim-bookworm
RUN useradd --create-home --uid 1000 tidegauge && install -d -o tidegauge -g tidegauge /project
COPY --from=build /opt/tidegauge /opt/tidegauge
ENV PATH=/opt/tidegauge/bin:$PATH PYTHONUNBUFFERED=1
USER 1000
WORKDIR /project
EXPOSE 8765
ENTRYPOINT ["tidegauge"]
CMD ["serve", "--host", "0.0.0.0"]
