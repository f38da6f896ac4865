package remote

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// binary is an agent to stage. Its file stays open, so that it still matches its hash after an upgrade on disk.
type binary struct {
	file *os.File
	size int64
	hash string
}

func (b *binary) reader() *io.SectionReader { return io.NewSectionReader(b.file, 0, b.size) }

var openBinaries = struct {
	sync.Mutex
	byPath map[string]*binary
}{byPath: map[string]*binary{}}

// openBinary opens and hashes each file only once.
func openBinary(path string) (*binary, error) {
	openBinaries.Lock()
	defer openBinaries.Unlock()
	if known := openBinaries.byPath[path]; known != nil {
		return known, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the agent to stage: %w", err)
	}
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	opened := &binary{file: file, size: size, hash: fmt.Sprintf("%.8x", hash.Sum(nil))}
	openBinaries.byPath[path] = opened
	return opened, nil
}

// Agent returns the agent's binary, for a job that must bring its own.
func (c *Cluster) Agent() (*io.SectionReader, error) {
	binary, err := c.binaryFor("linux " + runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	return binary.reader(), nil
}

// binaryFor returns the agent for a node on which uname -sm prints platform. An empty platform is taken to be our own.
func (c *Cluster) binaryFor(platform string) (*binary, error) {
	if c.Config.AgentBinary != "" {
		return openBinary(c.Config.AgentBinary)
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	system, machine, _ := strings.Cut(strings.ToLower(platform), " ")
	architecture := strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(machine)
	if platform == "" || (system == runtime.GOOS && architecture == runtime.GOARCH) {
		return openBinary(firstExisting("/proc/self/exe", self)) // the first is this very program, even after an upgrade
	}

	name := fmt.Sprintf("hpcanary-%s-%s", system, architecture)
	fileName := filepath.Base(name) // the node's answer must not lead out of the folder
	ownFolder := filepath.Dir(self)
	path := firstExisting(filepath.Join(ownFolder, fileName), filepath.Join("/usr/lib/hpcanary", fileName))
	if path != "" {
		return openBinary(path)
	}
	mismatch := fmt.Sprintf("the cluster is %s/%s and this program is %s/%s", system, architecture, runtime.GOOS, runtime.GOARCH)
	build := fmt.Sprintf("GOOS=%s GOARCH=%s CGO_ENABLED=0 go build -o %s ./cmd/hpcanary", system, architecture, name)
	message := fmt.Sprintf(`%s; build an agent with "%s", and put it in %s or name it as agent_binary`, mismatch, build, ownFolder)
	return nil, fault.Unknown(results.ReasonAgent, phaseSession, message)
}
