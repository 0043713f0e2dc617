status=0
if [ -f tooltrace-baselines/main.json ]; then
  .venv/bin/tooltrace merge tooltrace-shards/* --out tooltrace-results --baseline main || status=$?
  # None of these takes in a regression. Commit tooltrace-baselines/ from this job's artifacts to use the result.
  if %{nightly}; then
    # It grows while the code stays the same, and then starts afresh.
    .venv/bin/tooltrace baseline --add --from tooltrace-results ||
      .venv/bin/tooltrace baseline --name main --from tooltrace-results || true
  elif [ -d tooltrace-results ]; then
    .venv/bin/tooltrace baseline --update --from tooltrace-results >/dev/null 2>&1 || true
  fi
elif .venv/bin/tooltrace merge tooltrace-shards/* --out tooltrace-results; then
  .venv/bin/tooltrace baseline --name main --from tooltrace-results
  echo "%{warning}No baseline, so nothing was compared. Commit tooltrace-baselines/ from this job's artifacts."
else
  status=$?
fi
# A red build needs the report most. It is kept among this job's artifacts.
if [ -d tooltrace-results ]; then .venv/bin/tooltrace report --output tooltrace-results/report.html; fi
exit "$status"
