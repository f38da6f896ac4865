#!/bin/sh
# Suggested limits, as a second fence behind the policy. They need slurmdbd, and
# AccountingStorageEnforce=limits. Read them before you run them.
set -eu
sacctmgr modify user where name={{shell .User}} set MaxSubmitJobs={{.Policy.MaxJobs}} MaxJobs={{.Policy.MaxJobs}} \
  MaxWall={{minutes .Policy.MaxTime}} MaxTRESPerJob=node={{.WidestJob}}
