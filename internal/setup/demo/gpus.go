package demo

import (
	"os"
	"path/filepath"
)

// lostGPUTool stands in for nvidia-smi on a node where one GPU of four has fallen off the bus. No kernel is run on such a node.
const lostGPUTool = `#!/bin/sh
echo "Unable to determine the device handle for GPU2: 0000:87:00.0: Unknown Error"
for gpu in 0:07 1:47 3:c7; do
  row=
  for field in $(echo "${1#*=}" | tr , ' '); do
    case $field in
      index) cell=${gpu%:*} ;;
      pci.bus_id) cell=00000000:${gpu#*:}:00.0 ;;
      uuid) cell=GPU-00000000-0000-0000-0000-0000000000${gpu#*:} ;;
      name) cell="Practice GPU" ;;
      *) cell="[N/A]" ;;
    esac
    row="${row:+$row, }$cell"
  done
  echo "$row"
done
`

// toolFolder comes first on the account's PATH.
func (c *Cluster) toolFolder() string { return filepath.Join(c.dir, "tools") }

func (c *Cluster) writeLostGPUTool() error {
	if err := os.Mkdir(c.toolFolder(), 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(c.toolFolder(), "nvidia-smi"), []byte(lostGPUTool), 0o700)
}
