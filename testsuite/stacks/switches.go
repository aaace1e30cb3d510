// Spends its time on the runtime's other stacks: in C, in Go that C has called, and in systemstack().
package main

/*
#cgo CFLAGS: -O0 -fno-omit-frame-pointer
void callBack(void);
static void c_leaf(void) { for (volatile int i = 0; i < 1000000; i++); }
static void c_middle(void) { callBack(); }
*/
import "C"
import (
	"runtime"
	"syscall"
)

var sink int

//go:noinline
func leaf() {
	for i := 0; i < 1000000; i++ {
		sink = sink*31 + i
	}
}

//export callBack
func callBack() { leaf(); sink++ }

//go:noinline
func intoC() { C.c_leaf(); sink++ }

//go:noinline
func andBack() { C.c_middle(); sink++ }

//go:noinline
func ontoSystemStack() {
	var buffer [4096]byte
	for i := 0; i < 100; i++ {
		runtime.Stack(buffer[:], false)
	}
}

func cpuNanoseconds() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Utime.Nano()
}

func main() {
	for cpuNanoseconds() < 6e8 {
		intoC()
		andBack()
		ontoSystemStack()
	}
}
