// A Go program for `truth`. Its branches go by memory that was zeroed from XMM15, and it allocates,
// which goes through thread-local storage.
package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

type record struct{ words [8]uint32 }

var kept *record

// `truth` follows the first thread.
func init() { runtime.LockOSThread() }

//go:noinline
func step(state uint32) uint32 {
	*kept = record{}
	kept.words[state%8] = state
	if kept.words[state>>8%8] == 0 {
		state += 77
	}
	if state&0x3000 == 0 {
		kept = new(record)
	}
	return state*2654435761 + 1
}

func main() {
	debug.SetGCPercent(-1)
	kept = new(record)
	os.Stdout.Close()
	for state := uint32(1); ; {
		state = step(state)
	}
}
