// Command commandsdoc writes the docs' page of commands to the file that it is given.
package main

import (
	"log"
	"os"

	"github.com/gpuwarden/gpuwarden/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: commandsdoc FILE")
	}
	if err := os.WriteFile(os.Args[1], []byte(cli.Reference()), 0o644); err != nil {
		log.Fatal(err)
	}
}
