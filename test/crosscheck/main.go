// Crosscheck type-checks packages for other platforms and without cgo, from source.
// It takes seconds where compiling takes ten minutes for each platform.
//
//	go run ./test/crosscheck [-platforms darwin/arm64,windows/amd64] [PACKAGE...]
//
// It finds what the compiler would refuse, and not what the assembler or the linker would.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
)

func main() {
	platforms := flag.String("platforms", "darwin/arm64,windows/amd64,linux/arm64", "the `OS/ARCH` pairs to check, with commas between")
	flag.Parse()
	patterns := flag.Args()
	if len(patterns) == 0 {
		patterns = []string{"./cmd/coracle", "./coracletest"}
	}
	debug.SetGCPercent(400) // nearly all that it allocates stays in use
	faults, err := check(".", strings.Split(*platforms, ","), patterns)
	if err != nil {
		fmt.Fprintln(os.Stderr, "crosscheck:", err)
		os.Exit(2)
	}
	if len(faults) > 0 {
		fmt.Println(strings.Join(faults, "\n"))
		os.Exit(1)
	}
	fmt.Printf("ok: %s for %s\n", strings.Join(patterns, " "), *platforms)
}
