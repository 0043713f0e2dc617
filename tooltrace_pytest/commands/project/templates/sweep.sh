baseline=
replies=--record
seed=0
if [ -f tooltrace-baselines/main.json ]; then baseline=main; fi
if %{nightly}; then
  # It runs live, so it sees a provider change its model. It is added to the baseline, so it needs a seed of its own.
  seed=%{build}
elif [ -n "$baseline" ]; then
  # The model is asked only where it sees something new.
  replies=--reuse
fi
.venv/bin/tooltrace benchmark --agent %{agent} --agent-config @tooltrace.config.json \
  --runs %{runs} --seed "$seed" --shard "$SHARD/$SHARDS" --baseline="$baseline" "$replies" \
  --out "tooltrace-shards/$SHARD" --junitxml "tooltrace-junit/$SHARD.xml"
