# Copy to .github/workflows/. requirements.txt names abtest: see docs/reports.md.
name: Review experiments
on:
  pull_request:
    paths: [experiments/**, reports/**]
permissions: {}

jobs:
  review:
    runs-on: ubuntu-latest
    permissions: {contents: read}
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.13"}
      - run: pip install -r requirements.txt
      - run: abtest validate
      # Remove this step if pull requests cannot reach the data.
      - name: Rerun the specs as they now stand
        run: abtest run
      - run: abtest diff "$BASE" reports > comment.md
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
      - uses: actions/upload-artifact@v4
        with: {name: comment, path: comment.md}

  # A job of its own, so that the token that can write never meets the pull request's files.
  comment:
    needs: review
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    permissions: {pull-requests: write}
    steps:
      - uses: actions/download-artifact@v5
        with: {name: comment}
      - run: gh pr comment "$NUMBER" --body-file comment.md --edit-last --create-if-none
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
