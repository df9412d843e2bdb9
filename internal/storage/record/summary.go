package record

// A Summary has those fields of a record that the store's derived structures need, and that have no fixed position.
type Summary struct {
	StoreTime, Settles int64
	Labels             Labels
}

// Read fills s with views of r. Unlike r's own methods, it walks the record once for all the fields.
func (s *Summary) Read(r Record) {
	at := r.storeTimeAt()
	s.StoreTime = int64(be.Uint64(r[at:]))
	at += 8 + r.hostSize(flagStoreIPv6) + 4
	s.Settles = int64(be.Uint64(r[at:]))
	at += 12 + int(be.Uint32(r[at+8:])) // past the body
	if r.topicLengthSize() == 1 {
		at += 1 + int(r[at])
	} else {
		at += 2 + int(be.Uint16(r[at:]))
	}
	s.Labels.find(r[at+2:])
}
