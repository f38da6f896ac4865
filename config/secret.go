package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"hpcanary/internal/lib/yamlfile"
)

// Secret says where a secret is, and never holds it. It is read at each use, so that it can be renewed.
type Secret struct{ File, Variable string }

// IsSet reports whether the config names one.
func (s Secret) IsSet() bool { return s != Secret{} }

// Read drops the space around it. Its errors leave out the file's and the variable's names, in case the secret itself was written there.
func (s Secret) Read() (string, error) {
	text := os.Getenv(s.Variable)
	if s.File != "" {
		content, err := yamlfile.ReadFile(s.File)
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			err = failure.Err
		}
		if err != nil {
			return "", fmt.Errorf("the secret's file cannot be read (%w); name one that this user may read", err)
		}
		text = string(content)
	}
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	switch {
	case text == "" && s.File != "":
		return "", errors.New("the secret's file is empty; write the secret into it")
	case text == "":
		return "", errors.New("the secret's variable is not set; set it in the environment, or use a file")
	case strings.ContainsAny(text, "\r\n\x00"):
		return "", errors.New("the secret has several lines or is not UTF-8; leave only the secret itself")
	}
	return text, nil
}

func parseVariable(text string) (string, error) {
	if !regexp.MustCompile(`^[A-Za-z_]\w*$`).MatchString(text) {
		return "", errors.New("it is not the name of a variable; write only the name, as in SMTP_PASSWORD")
	}
	return text, nil
}

// readSecret takes NAME_file or NAME_env.
func (s *Outputs) readSecret(section *yamlfile.Section, name string) Secret {
	secret, key := readPlace(section, name)
	if section.Has(name) {
		yamlfile.List(section, name, yamlfile.Text) // so that it is not an unknown key too
		section.Reject(name, "a secret does not belong in the config; use "+name+"_file: FILE or "+name+"_env: VARIABLE")
	}
	if secret.IsSet() {
		s.needs = append(s.needs, need{section, key, func() error { _, err := secret.Read(); return err }})
	}
	return secret
}

func readPlace(section *yamlfile.Section, name string) (secret Secret, key string) {
	secret = Secret{yamlfile.Value(section, name+"_file", section.LocalPath, ""), yamlfile.Value(section, name+"_env", parseVariable, "")}
	key = name + "_env"
	if !section.Has(key) {
		return secret, name + "_file"
	} else if section.Has(name + "_file") {
		section.Reject(key, name+"_file is set too; keep one of the two")
	}
	return secret, key
}

// Account is a user with a password, or neither.
type Account struct {
	User     string
	Password Secret
}

func (s *Outputs) readAccount(section *yamlfile.Section) Account {
	account := Account{yamlfile.Value(section, "user", yamlfile.Text, ""), s.readSecret(section, "password")}
	if hasPassword := section.Has("password_file") || section.Has("password_env") || section.Has("password"); hasPassword {
		section.Require("user", "ops")
	} else if section.Has("user") {
		section.Reject("user", "it has no password; add password_file: FILE or password_env: VARIABLE")
	}
	return account
}
