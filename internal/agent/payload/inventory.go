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
	return []string{
		results.NoteKernel, results.NoteOS, results.NoteCPUs, results.NoteMemory,
		results.NoteFSType, results.NoteMountSource, results.NoteMountOptions, results.NoteClientVersion,
		results.NoteGPUs, results.NoteGPUDriver,
	}
}

// readText gives "" for a file that this node does not have.
func readText(file string) string {
	text, _ := os.ReadFile(file)
	return strings.TrimSpace(string(text))
}

var osReleaseLine = regexp.MustCompile(`(?m)^(?:PRETTY_NAME|IMAGE_ID|IMAGE_VERSION|BUILD_ID)=["']?([^"'\n]+)`)

// NoteImage adds this node's kernel and operating system, so that failures can be traced to an image.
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

func describeNode() results.Result {
	result := results.Result{Finding: fault.Pass("")}
	NoteImage(&result)
	// Count all CPUs that are online: the job's own share says nothing about the node.
	onlineRanges := readText("/sys/devices/system/cpu/online")
	if online, err := hostlist.Expand("[" + onlineRanges + "]"); err == nil {
		result.Notes.Set(results.NoteCPUs, fmt.Sprint(len(online)))
	}
	if match := totalMemory.FindStringSubmatch(readText("/proc/meminfo")); match != nil {
		bytes, _ := units.Parse(match[1]+"KiB", units.Bytes) // the pattern has only digits
		result.Notes.Set(results.NoteMemory, units.Format(bytes, units.Bytes))
	}
	return result
}

// perNodeOption matches the mount options that differ from node to node when all is well.
var perNodeOption = regexp.MustCompile(
	`^(clientaddr|addr|mountaddr|mountport|port|fd|pgrp|pipe_ino|client_addr|mon_addr|remoteports|localports)=`)

// clientVersionFiles hold the version of a file system's client. The first that a node has is used.
var clientVersionFiles = []struct{ fstype, path string }{
	{fstype: "lustre", path: "/sys/fs/lustre/version"},
	{fstype: "gpfs", path: "/sys/module/mmfs26/version"},
	{fstype: "gpfs", path: "/sys/module/mmfs26/srcversion"},
	{fstype: "beegfs", path: "/sys/module/beegfs/version"},
}

func describeMount(mount *mountinfo.Info) results.Notes {
	options := strings.Split(mount.Options+","+mount.VFSOptions, ",")
	options = slices.DeleteFunc(options, func(option string) bool { return option == "" || perNodeOption.MatchString(option) })
	slices.Sort(options)
	options = slices.Compact(options)
	notes := results.Notes{
		{Name: results.NoteMount, Value: mount.Mountpoint},
		{Name: results.NoteFSType, Value: mount.FSType},
		{Name: results.NoteMountOptions, Value: strings.Join(options, ",")},
	}
	if !strings.HasPrefix(mount.Source, "/dev/") { // each node names its own disks
		notes.Set(results.NoteMountSource, path.Join(mount.Source, mount.Root))
	}
	for _, file := range clientVersionFiles {
		version := readText(file.path)
		if version != "" && isOfType(mount.FSType, file.fstype) {
			notes.Set(results.NoteClientVersion, version)
			break
		}
	}
	return notes
}
