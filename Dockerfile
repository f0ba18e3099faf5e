# One image for the scheduler, the server and the workers. Build yours on it, with your DAGs and their libraries.
FROM python:3.12-slim

# tini reaps the processes that tasks orphan, and passes signals on.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/*

ARG EXTRAS=celery,redis,kubernetes,postgres,mysql
RUN --mount=target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[${EXTRAS}]"
COPY deploy/make_secrets.py /usr/local/bin/make_secrets.py

# A new volume takes its owner from the folder that it covers.
ENV TRADEWIND_HOME=/opt/tradewind
RUN useradd --uid 50000 --create-home tradewind \
    && install -d -o tradewind -g tradewind "$TRADEWIND_HOME" "$TRADEWIND_HOME/dags" "$TRADEWIND_HOME/logs" \
    && install -d -o tradewind -g tradewind /secrets/site /secrets/broker
USER 50000
WORKDIR /opt/tradewind

EXPOSE 8080
ENTRYPOINT ["tini", "--"]
CMD ["tradewind", "standalone", "--hostname", "0.0.0.0"]
