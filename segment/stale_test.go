package segment

import (
	"errors"
	"slices"
	"testing"
)

func TestAManifestThatIsOlderThanTheLogCutsNothing(t *testing.T) {
	for _, codec := range Compressions {
		for name, goOn := range map[string]func(*rig){
			"a later epoch": func(r *rig) {
				r.resume()
				r.write(true, "b")
			},
			"a later segment": func(r *rig) {
				must(t, r.log.Allocator.Preallocate())
				r.image = append(r.image, make([]byte, MinSize+HeaderSize-len(r.image))...)
				r.write(true, "b")
				r.write(true) // its watermark takes a replay across the gap
			},
		} {
			t.Run(string(codec)+" "+name, func(t *testing.T) {
				r := newRigWith(t, codec)
				r.write(true, "a")
				old := r.log.Manifest.current()
				goOn(r)
				must(t, r.log.Manifest.replace(old))
				if _, err := r.replay(); !errors.Is(err, ErrCorrupt) {
					t.Fatalf("the replay found %v, and gave %v", r.found, err)
				}
				must(t, r.log.disk.RemoveAll(r.log.Manifest.path))
				_, err := RestoreManifest(t.Context(), r.device.Boot().Disk(), "/s")
				must(t, err)
				if _, err = r.replay(); err != nil || !slices.Contains(r.found, "a") || !slices.Contains(r.found, "b") {
					t.Errorf("with a new manifest the replay found %v, and gave %v", r.found, err)
				}
			})
		}
	}
}
