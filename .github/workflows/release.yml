# Builds the archive and the wheel for a version tag, tries them, and attaches them to a draft release.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - name: Check that the tag is the version
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Install Rust and debootstrap
        run: |
          rustup default 1.95
          sudo apt-get update
          sudo apt-get install --yes debootstrap debian-archive-keyring
      - name: Add swap, as linking needs 9 GB and a private repository's runner has less
        run: |
          sudo fallocate --length 8G /mnt/link-swap
          sudo chmod 600 /mnt/link-swap
          sudo mkswap /mnt/link-swap
          sudo swapon /mnt/link-swap
      - name: Build
        run: |
          release/archive
          release/wheel
      - name: Try both on an older Linux
        run: sudo --preserve-env env "PATH=$PATH" release/try_on_old_linux
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release create "$GITHUB_REF_NAME" --draft --notes-file CHANGELOG.md \
            target/dist/*.tar.gz target/dist/*.sha256 target/dist/*.whl
