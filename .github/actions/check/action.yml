name: lanefold check
description: Builds Lanefold, runs the conformance suite, and uploads its report
inputs:
  name:
    description: The report's row in the table
    required: true

runs:
  using: composite
  steps:
    - shell: bash
      env:
        REPORT: ${{ inputs.name }}.json
        RUSTUP_TOOLCHAIN: stable
      run: |
        # An empty report stands in the table for a build that failed.
        : > "$REPORT"
        rustup update --no-self-update stable
        cargo build --release --no-default-features
        target/release/lanefold info
        # A failure may be an expected one, so the report decides and not the status.
        target/release/lanefold check --json > "$REPORT" || true
        cargo xtask reports "$REPORT"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}
        path: ${{ inputs.name }}.json
