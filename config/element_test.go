package config_test

import (
	"slices"
	"testing"

	"hpcanary/config"
	"hpcanary/internal/ce"
)

func TestEveryKindOfElementHasAReaderAndAClient(t *testing.T) {
	readers := config.ElementKindNames()
	clients := ce.Names()
	if !slices.Equal(readers, clients) {
		t.Errorf("the config reads %q, and package ce has clients for %q", readers, clients)
	}
}
