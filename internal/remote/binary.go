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

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/gpu"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// binary is an agent to stage. Its file stays open, so that it still matches its hash after an upgrade on disk.
type binary struct {
	file *os.File
	size int64
	hash string
	// gpu is the program that runs kernels, if it lies beside this one. The hash covers both.
	gpu *binary
}

func (b *binary) reader() *io.SectionReader { return io.NewSectionReader(b.file, 0, b.size) }

var openBinaries = struct {
	sync.Mutex
	byPath map[string]*binary
}{byPath: map[string]*binary{}}

// openBinary opens and hashes each file only once. Installed is the path of the same program, beside which its GPU program lies.
func openBinary(path, installed string) (*binary, error) {
	openBinaries.Lock()
	defer openBinaries.Unlock()
	if known := openBinaries.byPath[path]; known != nil {
		return known, nil
	}
	hash := sha256.New()
	opened, err := openHashed(path, hash)
	if err != nil {
		return nil, fmt.Errorf("cannot read the agent to stage: %w", err)
	}
	opened.gpu, _ = openHashed(installed+gpu.ProgramSuffix, hash) // only a check of GPUs needs it, and says so
	opened.hash = fmt.Sprintf("%.8x", hash.Sum(nil))
	openBinaries.byPath[path] = opened
	return opened, nil
}

func openHashed(path string, hash io.Writer) (*binary, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	size, err := io.Copy(hash, file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &binary{file: file, size: size}, nil
}

// Programs returns the agent and then any GPU program, for a job that must bring its own.
func (c *Cluster) Programs() ([]batch.Program, error) {
	binary, err := c.binaryFor("linux " + runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	programs := []batch.Program{{Name: batch.SentAgent, Content: binary.reader()}}
	if binary.gpu != nil {
		programs = append(programs, batch.Program{Name: batch.SentAgent + gpu.ProgramSuffix, Content: binary.gpu.reader()})
	}
	return programs, nil
}

// binaryFor returns the agent for a node on which uname -sm prints platform. An empty platform is taken to be our own.
func (c *Cluster) binaryFor(platform string) (*binary, error) {
	if c.Config.AgentBinary != "" {
		return openBinary(c.Config.AgentBinary, c.Config.AgentBinary)
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	system, machine, _ := strings.Cut(strings.ToLower(platform), " ")
	architecture := strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(machine)
	if platform == "" || (system == runtime.GOOS && architecture == runtime.GOARCH) {
		return openBinary(firstExisting("/proc/self/exe", self), self) // the first is this very program, even after an upgrade
	}

	name := fmt.Sprintf("hpcanary-%s-%s", system, architecture)
	fileName := filepath.Base(name) // the node's answer must not lead out of the folder
	ownFolder := filepath.Dir(self)
	path := firstExisting(filepath.Join(ownFolder, fileName), filepath.Join("/usr/lib/hpcanary", fileName))
	if path != "" {
		return openBinary(path, path)
	}
	mismatch := fmt.Sprintf("the cluster is %s/%s and this program is %s/%s", system, architecture, runtime.GOOS, runtime.GOARCH)
	build := fmt.Sprintf("GOOS=%s GOARCH=%s CGO_ENABLED=0 go build -o %s ./cmd/hpcanary", system, architecture, name)
	message := fmt.Sprintf(`%s; build an agent with "%s", and put it in %s or name it as agent_binary`, mismatch, build, ownFolder)
	return nil, fault.Unknown(results.ReasonAgent, phaseSession, message)
}
