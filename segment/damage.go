package segment

import "fmt"

// A Range is the log offsets [From, To).
type Range struct{ From, To int64 }

// Overlaps reports whether the two ranges have an offset in common.
func (r Range) Overlaps(other Range) bool { return r.From < other.To && other.From < r.To }

// Damage is a range of a file that fails its checksum.
type Damage struct {
	File string
	// Position and Length are in bytes of the file, as it would be without compression.
	Position, Length int64
	Compressed       bool `json:"Packed"`
}

func (d Damage) String() string {
	if d.Length == 0 {
		return d.File + ": the whole file, from offset 0"
	}
	text := fmt.Sprintf("%s: %d bytes at offset %d", d.File, d.Length, d.Position)
	if d.Compressed {
		text += ", before compression"
	}
	return text
}

// Locate describes the length bytes at a log offset as Damage.
func (l *Log) Locate(offset, length int64) Damage {
	if f := l.find(offset); f != nil {
		return Damage{File: f.path, Position: offset - f.start, Length: length, Compressed: f.compressed}
	}
	return Damage{File: l.dir, Position: offset, Length: length}
}
