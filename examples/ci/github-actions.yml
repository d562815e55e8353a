# Copy this to .github/workflows/agent-gate.yml. It runs the agent's tests on a change and on the commit
# that the change is based on, and fails if a test fails or the agent got worse.
#
# Set the repository variable OTEL_PAEF_SOURCE to where otel-paef is installed from: a path in your
# repository (./vendor/otel-paef), or a git URL with a commit (git+https://HOST/OWNER/otel-paef@COMMIT).
name: Agent gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha || github.event.before }}
          path: .baseline
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      # Each build has its own environment, so that the gate also sees what a new dependency changes.
      - name: Install both builds
        env:
          OTEL_PAEF_SOURCE: ${{ vars.OTEL_PAEF_SOURCE }}
        run: |
          prepare() {
            python -m venv "$RUNNER_TEMP/$1"
            "$RUNNER_TEMP/$1/bin/pip" install -r "$2/requirements.txt" pytest "${OTEL_PAEF_SOURCE:?set this variable}"
          }
          prepare baseline .baseline
          prepare candidate .

      # A pull request reads the history of main. Only builds of main add to it.
      - uses: actions/cache/restore@v4
        with:
          path: .paef-history
          key: paef-history-${{ github.run_id }}
          restore-keys: paef-history-

      # Status 1 means that some of the baseline's tests fail, which this change may mend.
      - name: Record the baseline
        id: baseline
        working-directory: .baseline
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          "$RUNNER_TEMP/baseline/bin/python" -m pytest --paef-record="$RUNNER_TEMP/baseline.jsonl" || [ $? -eq 1 ]

      - name: Record the candidate
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          "$RUNNER_TEMP/candidate/bin/python" -m pytest --paef-record="$RUNNER_TEMP/candidate.jsonl"

      # After a failed test the job has failed, and the gate still says what changed.
      - name: Gate
        if: ${{ !cancelled() && steps.baseline.outcome == 'success' }}
        run: |
          "$RUNNER_TEMP/candidate/bin/otel-paef" gate \
            --baseline "$RUNNER_TEMP/baseline.jsonl" --candidate "$RUNNER_TEMP/candidate.jsonl" \
            --history .paef-history --markdown "$GITHUB_STEP_SUMMARY" --junit gate.xml

      - uses: actions/cache/save@v4
        if: github.event_name == 'push'
        with:
          path: .paef-history
          key: paef-history-${{ github.run_id }}

      - name: Draw the candidate's runs
        if: failure()
        run: |
          "$RUNNER_TEMP/candidate/bin/otel-paef" analyze "$RUNNER_TEMP/candidate.jsonl" --html report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: agent-gate
          path: |
            gate.xml
            report.html
