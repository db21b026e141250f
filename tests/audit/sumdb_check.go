// Checks the receipt file on standard input with Go's sumdb packages, given a verifier key.
package main

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type proven struct {
	Index int64
	Frame []byte
	Proof tlog.RecordProof
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	var receipt struct {
		Checkpoint string
		Opening    proven
		Frames     []proven
		SeenProof  tlog.TreeProof `json:"seen_proof"`
	}
	check(json.NewDecoder(os.Stdin).Decode(&receipt))

	keys := note.VerifierList(must(note.NewVerifier(os.Args[1])))
	lines := strings.Split(must(note.Open([]byte(receipt.Checkpoint), keys)).Text, "\n")
	size, root := must(strconv.ParseInt(lines[1], 10, 64)), must(tlog.ParseHash(lines[2]))

	for _, each := range append(receipt.Frames, receipt.Opening) {
		message := each.Frame[:bytes.LastIndex(each.Frame, []byte(" sig="))]
		check(tlog.CheckRecord(each.Proof, size, root, each.Index, tlog.RecordHash(message)))
	}

	seen := regexp.MustCompile(`seen=(\d+):(\w+)`).FindStringSubmatch(string(receipt.Frames[0].Frame))
	var seenRoot tlog.Hash
	must(hex.Decode(seenRoot[:], []byte(seen[2])))
	check(tlog.CheckTree(receipt.SeenProof, size, root, must(strconv.ParseInt(seen[1], 10, 64)), seenRoot))
	fmt.Println(lines[0], size)
}
