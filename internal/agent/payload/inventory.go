package payload

import (
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Inventory describes a node: its image, CPUs and memory. Every policy allows it, since it only reads what any user can.
type Inventory bool

func (Inventory) Validate(Where) error { return nil }

func (Inventory) Admit(*Grants, Where) error { return nil }

func (Inventory) Grant(*Grants, Where) {}

func (Inventory) Longest(limit time.Duration, _ int) time.Duration { return limit }

func (Inventory) Run(context.Context, Node) []results.Result { return []results.Result{describeNode()} }

// Facts names the notes that should be the same on nodes of one kind.
func Facts() []string {
	return []string{results.NoteKernel, results.NoteOS, results.NoteCPUs, results.NoteMemory, results.NoteFSType, results.NoteMountSource, results.NoteMountOptions, results.NoteClientVersion}
}

// readText gives "" for a file that this node does not have.
func readText(file string) string {
	text, _ := os.ReadFile(file)
	return strings.TrimSpace(string(text))
}

var osReleaseLine = regexp.MustCompile(`(?m)^(?:PRETTY_NAME|IMAGE_ID|IMAGE_VERSION|BUILD_ID)=["']?([^"'\n]+)`)

// NoteImage adds this node's kernel and system, by which its failures can be told from other nodes'.
func NoteImage(result *results.Result) {
	var name unix.Utsname
	if unix.Uname(&name) == nil {
		result.Notes.Set(results.NoteKernel, unix.ByteSliceToString(name.Release[:]))
	}
	var image []string
	for _, match := range osReleaseLine.FindAllStringSubmatch(readText("/etc/os-release"), -1) {
		image = append(image, match[1])
	}
	result.Notes.Set(results.NoteOS, strings.Join(image, " "))
}

// describeNode describes this node in notes.
func describeNode() results.Result {
	result := results.Result{Finding: fault.Pass("")}
	NoteImage(&result)
	// The job's own share of the CPUs says nothing about the node.
	if online, err := hostlist.Expand("[" + readText("/sys/devices/system/cpu/online") + "]"); err == nil {
		result.Notes.Set(results.NoteCPUs, fmt.Sprint(len(online)))
	}
	if match := totalMemory.FindStringSubmatch(readText("/proc/meminfo")); match != nil {
		bytes, _ := units.Parse(match[1]+"KiB", units.Bytes) // the pattern has only digits
		result.Notes.Set(results.NoteMemory, units.Format(bytes, units.Bytes))
	}
	return result
}

// ownOption matches the mount options that differ from node to node when all is well.
var ownOption = regexp.MustCompile(`^(clientaddr|addr|mountaddr|mountport|port|fd|pgrp|pipe_ino|client_addr|mon_addr|remoteports|localports)=`)

func describeMount(mount *mountinfo.Info) results.Notes {
	options := slices.DeleteFunc(strings.Split(mount.Options+","+mount.VFSOptions, ","), func(option string) bool { return option == "" || ownOption.MatchString(option) })
	slices.Sort(options)
	notes := results.Notes{
		{Name: results.NoteMount, Value: mount.Mountpoint}, {Name: results.NoteFSType, Value: mount.FSType},
		{Name: results.NoteMountOptions, Value: strings.Join(slices.Compact(options), ",")},
	}
	if !strings.HasPrefix(mount.Source, "/dev/") { // each node names its own disks
		notes.Set(results.NoteMountSource, path.Join(mount.Source, mount.Root))
	}
	for _, client := range []struct{ fstype, file string }{
		{"lustre", "/sys/fs/lustre/version"}, {"gpfs", "/sys/module/mmfs26/version"}, {"gpfs", "/sys/module/mmfs26/srcversion"}, {"beegfs", "/sys/module/beegfs/version"},
	} {
		if version := readText(client.file); version != "" && isOfType(mount.FSType, client.fstype) {
			notes.Set(results.NoteClientVersion, version)
			break
		}
	}
	return notes
}
