package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
)

// asProgram makes the test's executable the example itself.
const asProgram = "JOBQUEUE_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) == "" {
		os.Exit(m.Run())
	}
	options.AllowVolatile = true // the temporary directory may be on tmpfs
	main()
}

func program(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), asProgram+"=1"), os.Stderr
	return cmd
}

// A journal is what the workers have printed, in all their lives.
type journal struct {
	runs int
	done map[string]bool
}

// work runs the program, and kills it once it has printed so many lines, if that is not 0.
func (j *journal) work(t *testing.T, dir string, killAfter int) {
	cmd := program(t, dir, "work")
	output, err := cmd.StdoutPipe()
	harness.Must(t, err)
	harness.Must(t, cmd.Start())
	for lines, count := bufio.NewScanner(output), 1; lines.Scan(); count++ {
		if count == killAfter {
			harness.Must(t, cmd.Process.Signal(syscall.SIGKILL))
		}
		verb, job, _ := strings.Cut(lines.Text(), " ")
		if j.done[job] {
			t.Errorf("%s %.12s, which was done already", verb, job)
		}
		if verb == "done" {
			j.done[job] = true
		} else {
			j.runs++
		}
	}
	err = cmd.Wait()
	if killAfter == 0 {
		harness.Must(t, err)
	} else if cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		t.Fatalf("the program ended before its kill: %v", err)
	}
}

func TestKillsLoseNoJobAndDoubleNoResult(t *testing.T) {
	const count, kills = 400, 6
	var jobs, want []string
	for i := range count {
		// A pipe holds the lines of only 16 such jobs, so the program cannot run far ahead of its kill.
		jobs = append(jobs, fmt.Sprintf("job-%03d-", i)+strings.Repeat("x", 2000))
		want = append(want, strconv.Quote(strings.ToUpper(jobs[i])))
	}
	dir, j, random := t.TempDir(), journal{done: map[string]bool{}}, rand.New(rand.NewPCG(1, 0))
	for some := range slices.Chunk(jobs, count/2) {
		harness.Must(t, program(t, append([]string{dir, "add"}, some...)...).Run())
	}
	for range kills {
		j.work(t, dir, 1+random.IntN(60))
	}
	j.work(t, dir, 0)

	output, err := program(t, dir, "results").Output()
	harness.Must(t, err)
	if got := slices.Sorted(strings.FieldsSeq(string(output))); !slices.Equal(got, want) {
		t.Errorf("%d jobs have %d results, of which %d differ", count, len(got), len(slices.Compact(got)))
	}
	if repeats := j.runs - count; repeats < 0 || repeats > kills*workers {
		t.Errorf("%d jobs ran %d times: a kill may repeat only one job of each worker", count, j.runs)
	}
	t.Logf("%d kills made %d jobs run again", kills, j.runs-count)
}
