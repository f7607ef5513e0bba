# Copy to .github/workflows/. requirements.txt names abtest: see docs/automation.md.
name: Review experiments
on:
  pull_request:
    paths: [experiments/**, reports/**]
permissions: {}
concurrency:
  group: review-experiments-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    runs-on: ubuntu-latest
    permissions: {contents: read}
    steps:
      # This is the pull request merged into its base, so HEAD^1 is that base exactly.
      - uses: actions/checkout@v5
        with: {fetch-depth: 2, persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.13"}
      - name: Install abtest
        run: pip install -r requirements.txt
      - id: validate
        run: abtest validate --root .
        continue-on-error: true # One refused spec must not hold back the comment.
      # Remove the next step if pull requests cannot reach the data. Rules are still compared.
      - id: run
        run: abtest run --root . --changed HEAD^1
        continue-on-error: true
        env:
          WAREHOUSE_URL: ${{ secrets.WAREHOUSE_URL }}
      - name: Compare with the base
        run: |
          mkdir -p reports
          abtest diff HEAD^1 reports --root . > "$RUNNER_TEMP/comment.md"
      - uses: actions/upload-artifact@v7
        with:
          name: comment
          path: ${{ runner.temp }}/comment.md
      - name: Fail if a spec was refused
        if: contains(steps.*.outcome, 'failure')
        run: exit 1

  # A job of its own, so that the token that can write never meets the pull request's files.
  comment:
    needs: review
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    permissions: {pull-requests: write}
    steps:
      - uses: actions/download-artifact@v8
        with: {name: comment}
      - name: Write or update our comment
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
          MARKER: <!-- abtest review -->
        run: |
          { echo "$MARKER"; cat comment.md; } > body.md
          # Every workflow comments as the same bot, so only the marker tells which one is ours.
          id=$(gh api --paginate "repos/$GH_REPO/issues/$NUMBER/comments" --jq '.[]
            | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER)))
            | .id' | tail -n 1)
          if [ -n "$id" ]; then
            gh api --method PATCH "repos/$GH_REPO/issues/comments/$id" --field body=@body.md --silent
          else
            gh pr comment "$NUMBER" --body-file body.md
          fi
