# Copy to .github/workflows/agent.yml. It expects a suite in evals/, an agent in agent.py, agentgym-eval in
# requirements.txt, and a committed baseline:
#
#   agentgym run evals --agent agent.py:agent --tier smoke,regression --trials 16
#   agentgym baseline --out baselines/evals.json
name: agent
on: pull_request
permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    env:
      OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt

      # With the ledger carried over, a block stands when jobs are run again, and a gate that stopped continues.
      - uses: actions/cache/restore@v5
        with:
          path: .agentgym
          key: agentgym-${{ github.event.number }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: agentgym-${{ github.event.number }}-

      - name: Smoke tier
        run: >-
          agentgym gate evals --agent agent.py:agent --baseline baselines/evals.json
          --tier smoke --trials 3 --max-cost 2 --markdown "$GITHUB_STEP_SUMMARY" --junit results/smoke.xml

      - name: Regression tier
        run: >-
          agentgym gate evals --agent agent.py:agent --baseline baselines/evals.json
          --tier regression --max-cost 20 --markdown "$GITHUB_STEP_SUMMARY" --junit results/regression.xml

      - uses: actions/cache/save@v5
        if: always()
        with:
          path: .agentgym
          key: agentgym-${{ github.event.number }}-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: junit-${{ github.run_attempt }}
          path: results
