package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"hpcanary/internal/lib/signature"
)

func acceptSignCommand() *cobra.Command {
	var key string
	command := &cobra.Command{
		Use:   "sign FILE --key FILE",
		Short: "Sign a trial's terms, or its bundle, with an ssh key",
		Long: `Write a signature beside the file, as FILE.sig, or as FILE.2.sig if that is there already.
It is the same as that of ssh-keygen -Y sign -n hpcanary, and needs no config.`,
		Example: "  hpcanary accept sign burn-in.yaml --key ~/.ssh/id_ed25519\n  hpcanary accept sign hawk.tar.gz --key ~/.ssh/id_ed25519",
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || key == "" {
				return errors.New("sign takes one file and --key, as in hpcanary accept sign burn-in.yaml --key ~/.ssh/id_ed25519")
			}
			return sign(args[0], key)
		},
	}
	command.Flags().StringVar(&key, "key", "", "your private key's `FILE`, or the public one's if ssh-agent holds it")
	return command
}

func sign(path, keyPath string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%w; name the terms or the bundle", err)
	}
	defer file.Close()
	armoured, key, err := signature.Sign(file, keyPath, askPassphrase)
	if err != nil {
		return err
	}
	if earlier := signatureBy(key, file); earlier != "" {
		fmt.Printf("It has been signed with %s already, in %s.\n", key.Fingerprint(), earlier)
		return nil
	}
	name := path + ".sig"
	for number := 2; ; number++ {
		out, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, fs.ErrExist) {
			name = fmt.Sprintf("%s.%d.sig", path, number)
			continue
		}
		if err == nil {
			_, err = out.Write(armoured)
			err = errors.Join(err, out.Close())
		}
		if err != nil {
			return fmt.Errorf("cannot write the signature: %w", err)
		}
		fmt.Printf("Signed with %s. Keep %s beside the file, and hand both over.\n", key.Fingerprint(), name)
		return nil
	}
}

// signatureBy is the path of a good signature of the file with that key, or empty.
func signatureBy(key signature.Key, file *os.File) string {
	found, _ := signature.Beside(file.Name()) // at worst, it is signed twice
	for _, one := range found {
		signer, err := signature.Check(io.NewSectionReader(file, 0, math.MaxInt64), one.Text)
		if err == nil && bytes.Equal(signer.Marshal(), key.Marshal()) {
			return one.Path
		}
	}
	return ""
}

func askPassphrase() ([]byte, error) {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return nil, errors.New("it has a passphrase, and there is no terminal to ask on")
	}
	fmt.Fprint(os.Stderr, "The key's passphrase: ")
	defer fmt.Fprintln(os.Stderr)
	return term.ReadPassword(int(os.Stdin.Fd()))
}
