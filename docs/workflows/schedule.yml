# Copy to .github/workflows/, and allow Actions to create pull requests in the repository's settings.
name: Update experiment reports
on:
  schedule:
    - cron: "17 6 * * *"
  workflow_dispatch:
permissions: {}
concurrency: experiment-reports
defaults:
  run: {shell: bash}
env:
  BRANCH: experiment-reports

jobs:
  run:
    runs-on: ubuntu-latest
    permissions: {contents: read}
    outputs:
      outcome: ${{ steps.run.outcome }}
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.13"}
      - name: Install abtest
        run: pip install -r requirements.txt
      # A run follows on from the last one, which knows what data has been looked at already.
      - name: Restore the reports that are not merged yet
        run: |
          mkdir -p reports
          if git rev-parse --quiet --verify "origin/$BRANCH" > /dev/null; then
            base=$(git merge-base HEAD "origin/$BRANCH")
            git diff --name-only --no-renames -z "$base" "origin/$BRANCH" -- reports |
              while IFS= read -r -d '' file; do
                # What was committed or deleted on this branch since then is newer.
                if [ -z "$(git --literal-pathspecs rev-list -1 "$base..HEAD" -- "$file")" ]; then
                  git --literal-pathspecs restore --source "origin/$BRANCH" -- "$file"
                fi
              done
          fi
          mkdir -p reports "$RUNNER_TEMP/proposal"
          cp -R reports "$RUNNER_TEMP/last-run"
      - id: run
        run: abtest run --root .
        continue-on-error: true # One refused spec must not hold back the other reports.
        env:
          WAREHOUSE_URL: ${{ secrets.WAREHOUSE_URL }}
      - name: Describe the changes
        run: |
          proposal=$RUNNER_TEMP/proposal
          abtest diff HEAD reports --root . > "$proposal/body.md"
          abtest diff HEAD reports --root . --json |
            jq -r '.title // "Update experiment reports"' > "$proposal/title.txt"
          # Against the last run, so that each verdict is announced once.
          abtest diff "$RUNNER_TEMP/last-run" reports --root . --json |
            jq -r '.announcement // empty' > "$proposal/announcement.md"
          git add --all reports
          git diff --cached --binary > "$proposal/reports.patch"
      - uses: actions/upload-artifact@v7
        with:
          name: proposal
          path: ${{ runner.temp }}/proposal

  # A job of its own, so that the token that can write never meets the data or its drivers.
  propose:
    needs: run
    runs-on: ubuntu-latest
    permissions: {contents: write, pull-requests: write}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v8
        with:
          name: proposal
          path: ${{ runner.temp }}/proposal
      - name: Open or update the pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          proposal=$RUNNER_TEMP/proposal
          number=$(gh pr list --head "$BRANCH" --json number,isCrossRepository \
            --jq 'map(select(.isCrossRepository | not)) | .[0].number // empty')
          if [ ! -s "$proposal/reports.patch" ]; then
            # Today's reports are the merged ones again, so an open proposal is out of date.
            if [ -n "$number" ]; then gh pr close "$number" --delete-branch; fi
            exit 0
          fi
          git switch --create "$BRANCH"
          git apply --index --whitespace=nowarn "$proposal/reports.patch"
          git -c user.name='github-actions[bot]' \
            -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --quiet --message 'Update experiment reports'
          git push --force origin "$BRANCH"
          text=(--title "$(cat "$proposal/title.txt")" --body-file "$proposal/body.md")
          if [ -n "$number" ]; then
            gh pr edit "$number" "${text[@]}"
          else
            number=$(gh pr create --head "$BRANCH" --base "$GITHUB_REF_NAME" "${text[@]}")
          fi
          # A new comment, since an edit notifies nobody.
          if [ -s "$proposal/announcement.md" ]; then
            gh pr comment "$number" --body-file "$proposal/announcement.md"
          fi
      - name: Fail if a spec was refused
        if: needs.run.outputs.outcome != 'success'
        run: exit 1
