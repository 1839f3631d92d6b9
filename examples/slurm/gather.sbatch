#!/usr/bin/env bash
#SBATCH --job-name=kselect-gather
#SBATCH --time=15:00
# Runs in the run folder, after every shard has ended. It needs no GPU.
set -e
kselect=$1
"$kselect" merge .
"$kselect" summarize . --format markdown --output summary.md
"$kselect" summarize . --format csv --output summary.csv
