package payload

import (
	"cmp"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// accountQuotas asks the program that a user would ask for the quotas of the account and its groups.
func accountQuotas(mount *mountinfo.Info) (quotas []space, areKnown bool) {
	switch {
	case isOfAnyType(mount.FSType, []string{"ceph", "ceph-fuse"}): // it has quotas only on folders
		return nil, true
	case isOfType(mount.FSType, "gpfs"):
		const program = "/usr/lpp/mmfs/bin/mmlsquota"
		device := strings.TrimPrefix(mount.Source, "/dev/")
		ofUser, _ := ask(program, "-Y", device)
		ofGroup, _ := ask(program, "-Y", "-g", strconv.Itoa(os.Getgid()), device)
		quotas = readGPFSQuotas(ofUser + "\n" + ofGroup)
		return quotas, strings.Contains(ofUser, ":HEADER:") // an account without a quota has no row
	case isOfType(mount.FSType, "lustre"):
		table, _ := ask("lfs", "quota", "-q", mount.Mountpoint)
		quotas = readQuotaTable(table)
	default: // its exit status is not 0 for an account that is over its quota
		table, _ := ask("quota", "--user", "--group", "--verbose", "--no-wrap", "--raw-grace", "--filesystem="+mount.Mountpoint)
		quotas = readQuotaTable(table)
	}
	return quotas, len(quotas) > 0
}

// quotaRow matches the use, soft limit and hard limit in KiB, a grace time, and the same three for files.
var quotaRow = regexp.MustCompile(`\s(\d+)\*?\s+(\d+)\s+(\d+)\s+\S+\s+(\d+)\*?\s+(\d+)\s+(\d+)\s`)

// readQuotaTable reads what quota and lfs quota print.
func readQuotaTable(table string) (quotas []space) {
	for _, row := range quotaRow.FindAllStringSubmatch(table, -1) {
		quotas = append(quotas, space{
			bytes: allowanceOf(1024, row[2], row[3], row[1]),
			files: allowanceOf(1, row[5], row[6], row[4]),
		})
	}
	return quotas
}

// readGPFSQuotas reads what mmlsquota -Y prints. What is in doubt has been lent to nodes, and counts as used.
func readGPFSQuotas(output string) (quotas []space) {
	const blockUsage, filesUsage = 10, 15 // each is followed by its soft limit, hard limit and amount in doubt
	for line := range strings.Lines(output) {
		fields := strings.Split(line, ":")
		if len(fields) <= filesUsage+3 || fields[2] == "HEADER" {
			continue
		}
		blocks, files := fields[blockUsage:], fields[filesUsage:]
		quotas = append(quotas, space{
			bytes: allowanceOf(1024, blocks[1], blocks[2], blocks[0], blocks[3]),
			files: allowanceOf(1, files[1], files[2], files[0], files[3]),
		})
	}
	return quotas
}

// allowanceOf goes by the soft limit if there is one, since that binds once its grace time is over.
func allowanceOf(unit uint64, soft, hard string, uses ...string) allowance {
	number := func(text string) uint64 {
		count, _ := strconv.ParseUint(text, 10, 64) // anything else counts as none
		return count * unit
	}
	found := allowance{limit: cmp.Or(number(soft), number(hard))}
	for _, use := range uses {
		found.used += number(use)
	}
	return found
}
