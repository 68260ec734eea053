#!/bin/bash
# Install what make lint, make e2e and make bench need, on Debian, as root. micromamba must be on PATH.
set -euo pipefail
TOOLS=${TOOLS:-$HOME/.cache/kubernetes-workloads/tools}

packages=(busybox-static containerd containernetworking-plugins git iproute2 make openssl procps runc shellcheck socat)
command -v javac >/dev/null || packages+=(default-jdk-headless)
command -v mvn >/dev/null || packages+=(maven)
if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>/dev/null | grep -cx installed)" != ${#packages[@]} ]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

# From 1.35, kubelet refuses cgroup v1. Python 3.10 is the oldest that the plugin supports.
programs=(kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm=4 postgresql etcd gradle python=3.10)
if ! grep -qsxF "${programs[*]}" "$TOOLS/installed"; then
  rm -rf "$TOOLS"
  micromamba create -y -q -p "$TOOLS" -c conda-forge "${programs[@]}"
  echo "${programs[*]}" >"$TOOLS/installed"
fi

# Installing this package would start a registry that is open to the network, so it is only unpacked.
if [ ! -e "$TOOLS/bin/docker-registry" ]; then
  cd "$(mktemp -d)"
  apt-get update -qq
  apt-get download -qq docker-registry
  dpkg-deb --fsys-tarfile docker-registry_*.deb | tar -x -C "$TOOLS/bin" --strip-components 3 ./usr/bin/docker-registry
  rm -r "$PWD"
fi
