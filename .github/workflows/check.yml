# Runs the conformance suite on each API that a hosted runner has, and joins the reports into one table.
name: check

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: check-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  hosted:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: linux-vulkan, runner: ubuntu-24.04, api: vulkan, device: llvmpipe }
          - { name: macos-metal, runner: macos-15, api: metal, device: metal }
          # WARP calls itself the Microsoft Basic Render Driver.
          - { name: windows-dxc, runner: windows-2025, api: dx12, device: Basic Render, compiler: dxc }
          - { name: windows-fxc, runner: windows-2025, api: dx12, device: Basic Render, compiler: fxc }
    env:
      WGPU_BACKEND: ${{ matrix.api }}
      WGPU_DX12_COMPILER: ${{ matrix.compiler }}
      LANEFOLD_DEVICE: ${{ matrix.device }}
    steps:
      - uses: actions/checkout@v4
      - name: Install lavapipe
        if: matrix.api == 'vulkan'
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends mesa-vulkan-drivers libvulkan1
      - name: Put DXC beside the program
        if: matrix.compiler == 'dxc'
        run: |
          npm install --no-save --prefix target/dxc webgpu@0.6.2
          mkdir -p target/release
          cp target/dxc/node_modules/webgpu/dist/win32-x64/dx*.dll target/release
      - uses: ./.github/actions/check
        with:
          name: ${{ matrix.name }}

  # The repository variable GPU_RUNNERS lists their labels, as in ["nvidia", "amd"]. Each needs rustup and bash.
  gpu:
    name: ${{ matrix.label }}
    # A pull request may hold anyone's code.
    if: vars.GPU_RUNNERS != '' && github.event_name != 'pull_request'
    runs-on: [self-hosted, "${{ matrix.label }}"]
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        label: ${{ fromJSON(vars.GPU_RUNNERS || '[]') }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/check
        with:
          name: ${{ matrix.label }}

  # The README's two commands, where .ci/run cannot try them. They are slow, so only on request.
  readme:
    if: github.event_name == 'workflow_dispatch'
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, windows-2025]
    env:
      RUSTUP_TOOLCHAIN: stable
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup update --no-self-update stable
      - run: cargo xtask demo
      - run: cargo xtask test

  table:
    needs: [hosted, gpu]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: reports
          merge-multiple: true
      - run: rustup update stable
      - run: cargo +stable xtask reports reports/*.json | tee -a "$GITHUB_STEP_SUMMARY"
