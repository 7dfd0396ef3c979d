// Package driver is the part that the Go drivers share. interop/driver.py describes the commands.
package driver

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

// Address is the broker's, and Mode selects a variant of the client.
var Address, Mode = os.Args[1], os.Args[2]

// User and Password are those of the SCRAM login that goes with TLS.
var User, Password = os.Getenv("DRIVER_USER"), os.Getenv("DRIVER_PASSWORD")

// TLS is nil if the driver is to use none.
func TLS() *tls.Config {
	authority, set := os.LookupEnv("DRIVER_AUTHORITY")
	if !set {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(Must(os.ReadFile(authority)))
	return &tls.Config{RootCAs: roots}
}

// Client is what a driver does with its library. Its methods panic on failure.
type Client interface {
	Produce(topic, codec string, idempotent bool, records [][]string)
	// Consume ends after limit records, or with its context.
	Consume(ctx context.Context, topic, group string, limit int)
	Administer(command, subject string, rest []string)
}

// Run serves the commands on standard input.
func Run(client Client) {
	input := bufio.NewReader(os.Stdin)
	for {
		line, err := input.ReadString('\n')
		if err == io.EOF {
			return
		}
		Check(err)
		switch words := strings.Fields(line); words[0] {
		case "produce":
			var records [][]string
			for _, record := range words[4:] {
				records = append(records, strings.Split(record, ","))
			}
			client.Produce(words[1], words[2], words[3] == "true", records)
		case "consume":
			ctx, cancel := context.WithCancel(context.Background())
			go func() {
				defer cancel()
				Must(io.Copy(io.Discard, os.Stdin))
			}()
			client.Consume(ctx, words[1], words[2], int(Number(words[3])))
		case "groups":
			client.Administer(words[0], "", nil)
		default:
			client.Administer(words[0], words[1], words[2:])
		}
		fmt.Println("ok")
	}
}

// Check panics on an error.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Must returns the value, or panics on an error.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Number parses a count.
func Number(word string) int32 {
	return int32(Must(strconv.ParseInt(word, 10, 32)))
}

// Numbers joins partition numbers with spaces.
func Numbers(partitions []int32) string {
	return strings.Trim(fmt.Sprint(partitions), "[]")
}
