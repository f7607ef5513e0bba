# Copy to .github/workflows/, and allow Actions to create pull requests in the repository's settings.
name: Update experiment reports
on:
  schedule:
    - cron: "17 6 * * *"
  workflow_dispatch:
permissions: {}
concurrency: experiment-reports

jobs:
  run:
    runs-on: ubuntu-latest
    permissions: {contents: read}
    outputs:
      outcome: ${{ steps.run.outcome }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.13"}
      - run: pip install -r requirements.txt
      - id: run
        run: abtest run
        continue-on-error: true # One refused spec must not hold back the other reports.
        env:
          WAREHOUSE_URL: ${{ secrets.WAREHOUSE_URL }}
      - run: abtest diff HEAD reports > comment.md
      - uses: actions/upload-artifact@v4
        with:
          name: reports
          path: |
            reports
            comment.md

  propose:
    needs: run
    runs-on: ubuntu-latest
    permissions: {contents: write, pull-requests: write}
    steps:
      - uses: actions/checkout@v5
      - run: rm -f reports/*.refused.txt
      - uses: actions/download-artifact@v5
        with: {name: reports}
      - name: Open or update the pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add reports
          git diff --cached --quiet && exit 0
          git switch -c experiment-reports
          git -c user.name='github-actions[bot]' \
            -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit -m 'Update experiment reports'
          git push --force origin experiment-reports
          if [ -n "$(gh pr list --head experiment-reports --json number --jq '.[].number')" ]; then
            gh pr edit experiment-reports --body-file comment.md
          else
            gh pr create --head experiment-reports --title 'Update experiment reports' \
              --body-file comment.md
          fi
      - name: Fail if a spec was refused
        if: needs.run.outputs.outcome != 'success'
        run: exit 1
