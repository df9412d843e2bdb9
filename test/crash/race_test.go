//go:build race

package crash

// The race detector is ten times slower. It also shuffles the scheduler, so seeds need not replay.
const defaultCrashes = 700
