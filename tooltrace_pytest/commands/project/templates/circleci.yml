version: 2.1

parameters:
  nightly: # Set it in a schedule, to run live and grow the baseline.
    type: boolean
    default: false

jobs:
  tooltrace-sweep:
    docker:
      - image: cimg/python:%{python}
    %{secret}
    parallelism: %{shards}
    steps:
      - checkout
      - run:
          name: Install
          command: |
            %{install}
      - run:
          name: Run this shard
          no_output_timeout: 60m
          command: |
            SHARD=$CIRCLE_NODE_INDEX
            SHARDS=$CIRCLE_NODE_TOTAL
            %{sweep}
      - store_test_results:
          path: tooltrace-junit
      - persist_to_workspace:
          root: .
          paths: [tooltrace-shards]

  tooltrace-gate:
    docker:
      - image: cimg/python:%{python}
    steps:
      - checkout
      - attach_workspace:
          at: .
      - run:
          name: Install
          command: |
            %{install}
      - run:
          name: Merge the shards and compare with the baseline
          command: |
            %{gate}
      - store_artifacts:
          path: tooltrace-results
      - store_artifacts:
          path: tooltrace-baselines

workflows:
  tooltrace:
    jobs:
      - tooltrace-sweep
      - tooltrace-gate:
          requires: [tooltrace-sweep]
