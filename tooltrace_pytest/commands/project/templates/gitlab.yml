.tooltrace:
  image: python:%{python}
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "web"
    - if: $CI_PIPELINE_SOURCE == "schedule" # Add a schedule: it runs live, and grows the baseline.
  interruptible: true
  before_script:
    - |
      %{install}

tooltrace-sweep:
  extends: .tooltrace
  %{secret}
  parallel: %{shards}
  script:
    - |
      SHARD=$((CI_NODE_INDEX - 1)) # GitLab counts from 1.
      SHARDS=$CI_NODE_TOTAL
      %{sweep}
  artifacts:
    when: always
    paths: [tooltrace-shards]
    reports:
      junit: tooltrace-junit/*.xml

tooltrace-gate:
  extends: .tooltrace
  needs: [tooltrace-sweep]
  script:
    - |
      %{gate}
  artifacts:
    when: always
    paths: [tooltrace-results, tooltrace-baselines]
