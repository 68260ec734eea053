#!/bin/bash
# Build the benchmark's etcd into the folder $1. It needs Go, and takes about two minutes.
# The etcd of conda-forge is 3.4, which serves large lists more slowly than users' clusters do.
set -euo pipefail
VERSION=v3.6.17 TARGET=$(realpath -m "${1:?usage: install-etcd.sh FOLDER}")

# "go install" refuses a module that has replace directives, so a new module depends on etcd's.
module=$(mktemp -d)
trap 'rm -r "$module"' EXIT
cd "$module"
go mod init etcd
go get "go.etcd.io/etcd/server/v3@$VERSION"
go build -o "$TARGET/etcd" go.etcd.io/etcd/server/v3
