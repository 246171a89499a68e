package network

import (
	"os"
	"testing"

	"github.com/coracle/coracle/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.RunAsRoot(m)) }
