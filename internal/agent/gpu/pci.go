package gpu

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var pciFolder = "/sys/bus/pci/devices"

// pciBus has the bus ids of the node's GPUs, whichever of them the job may use. Reading it never calls their driver.
type pciBus struct{ nvidia, amd []string }

func readPCIBus() (bus pciBus) {
	devices, _ := os.ReadDir(pciFolder) // a container may hide it
	for _, device := range devices {
		name := device.Name()
		class := readPCI(name, "class")
		isGPU := strings.HasPrefix(class, "0x03") || strings.HasPrefix(class, "0x12") // a display controller, or an accelerator
		switch vendor := readPCI(name, "vendor"); {
		case isGPU && vendor == "0x10de":
			bus.nvidia = append(bus.nvidia, name)
		case isGPU && vendor == "0x1002":
			bus.amd = append(bus.amd, name)
		}
	}
	return bus
}

// readPCI gives "" for a file that is not there. The path is not cleaned, so that .. leads to the device's slot.
func readPCI(bus, file string) string {
	text, _ := os.ReadFile(filepath.Join(pciFolder, bus) + "/" + file)
	return strings.TrimSpace(string(text))
}

func (b pciBus) hasOnlyAMD() bool { return len(b.amd) > 0 && len(b.nvidia) == 0 }

// gpus leaves out AMD's where there are NVIDIA's, since those then only drive a screen.
func (b pciBus) gpus() []string {
	if b.hasOnlyAMD() {
		return slices.Clone(b.amd)
	}
	return slices.Clone(b.nvidia)
}

// widestLink is the lesser of the lanes that a GPU and its slot have, as far as they are known. It is 0 if neither is.
func widestLink(bus string, ofGPU float64) float64 {
	ofSlot, _ := strconv.ParseFloat(readPCI(bus, "../max_link_width"), 64)
	if ofSlot > 0 && ofGPU > 0 {
		return min(ofSlot, ofGPU)
	}
	return max(ofSlot, ofGPU)
}

var busID = regexp.MustCompile(`(?i)([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2})(\.[0-7])?`)

// findBusID returns the first in the text, in the form that Linux writes. It gives "" if there is none.
func findBusID(text string) string {
	match := busID.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	if match[2] == "" {
		match[2] = ".0"
	}
	return strings.ToLower(match[1] + match[2])
}
