# Copy this to .github/workflows/, and set the repository's variable CAGEWORK_URL to a clone of cagework that you trust.
#
# A proof needs Linux 6.15 or later, with Landlock and audit, and a job that is not in a container. GitHub chooses the
# kernel of its hosted runners, and it may be older. There this job fails for lack of evidence: it never passes
# without a proof. Use a self-hosted runner then. See docs/deployment.md.
name: hermetic

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      # Install the recipe's dependencies here.

      # A self-hosted runner needs this step once, and not in every job.
      - name: Install cagework
        env:
          CAGEWORK_URL: ${{ vars.CAGEWORK_URL }}
        run: |
          uname -r
          git clone --quiet --depth 1 "$CAGEWORK_URL" "$RUNNER_TEMP/cagework"
          # Ubuntu's AppArmor leaves a new user namespace without the capabilities that a build's view needs.
          sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
          sudo "$RUNNER_TEMP/cagework/deploy/install.sh" "$USER"

      - name: Check
        # As the same account, but with the group that it has just joined.
        run: sudo -u "$USER" cagework check recipe.toml
