package checks

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"image"
	"image/color/palette"
	"image/gif"
	"image/png"
	"net/http"

	"github.com/sluiceq/sluice/shared/job"
)

// simulator is SES's own address for mail that nobody is to get.
const simulator = "success@simulator.amazonses.com"

// kinds has a check for each built-in kind but echo, under the kind's name.
func (d Deployment) kinds() []Check {
	word := rand.Text()
	says := func(kind string, input object, want string) Check {
		return Check{Name: kind, do: func(ctx context.Context) error {
			j, err := d.finish(ctx, kind, input, job.Done)
			if err == nil && !bytes.Contains(j.Result, []byte(want)) {
				err = fmt.Errorf("job %s returned %.300s, without %q", j.ID, j.Result, want)
			}
			return err
		}}
	}
	makes := func(kind string, input func(source string) object, judge func(file []byte) error) Check {
		return Check{Name: kind, do: func(ctx context.Context) error {
			file, err := d.convert(ctx, kind, input)
			if err != nil {
				return err
			}
			return judge(file)
		}}
	}
	mail := says("email.send", object{"to": simulator, "subject": "Sluice's own test", "text": word}, `"message_id"`)
	if !d.Mail {
		mail.skip = "needs MAIL_FROM, an address that SES has verified"
	}
	video := makes("video.transcode", func(source string) object { return object{"video": source, "preset": "mp4-720p"} }, isMP4)
	if !d.Video {
		video.skip = "needs FFMPEG, a layer's ARN or a folder with bin/ffmpeg"
	}
	return []Check{
		says("llm.chat", object{"model": "peer", "messages": []object{{"role": "user", "content": word}}}, "pong "+word),
		says("llm.embed", object{"model": "peer", "input": word}, "pong "+word),
		says("llm.respond", object{"model": "peer", "input": word}, "pong "+word),
		says("llm.rerank", object{"model": "peer", "query": word, "documents": []string{word}}, "pong "+word),
		says("http.request", object{"url": d.Peer + "/ping", "body": object{"ping": word}}, "pong "+word),
		says("lambda.invoke", object{"function": "peer", "payload": object{"ping": word}}, "pong "+word),
		mail,
		makes("image.thumbnail", func(source string) object { return object{"image": source, "width": 16, "format": "png"} }, isPNG(16, 8)),
		makes("image.compose", func(source string) object {
			return object{"width": 80, "height": 60, "format": "png", "layers": []object{{"image": source}, {"text": "Sluice", "size": 12}}}
		}, isPNG(80, 60)),
		video,
	}
}

// convert takes a file to the bucket, through a job, and back by its signed link.
func (d Deployment) convert(ctx context.Context, kind string, input func(source string) object) ([]byte, error) {
	source, err := d.upload(ctx, clip())
	if err != nil {
		return nil, err
	}
	j, err := d.finish(ctx, kind, input(source), job.Done)
	if err != nil {
		return nil, err
	}
	var file job.File
	if err := json.Unmarshal(j.Result, &file); err != nil {
		return nil, err
	}
	reply, err := d.api(ctx).As("").Try(http.MethodGet, file.URL, nil)
	if err != nil || reply.Status != http.StatusOK {
		// The error would quote the signed link.
		return nil, fmt.Errorf("the link to the file of job %s fails, with the status %d", j.ID, reply.Status)
	}
	return reply.Body, nil
}

func (d Deployment) upload(ctx context.Context, content []byte) (source string, err error) {
	reply, err := d.api(ctx).Try(http.MethodPost, "/v1/files", content, "Content-Type", "application/octet-stream")
	if err != nil {
		return "", err
	}
	var file struct{ Source string }
	if json.Unmarshal(reply.Body, &file) != nil || file.Source == "" {
		return "", fmt.Errorf("an upload got %d %.300s", reply.Status, reply.Body)
	}
	return file.Source, nil
}

// clip is both a picture and a video, of 64 by 32.
func clip() []byte {
	frame := image.NewPaletted(image.Rect(0, 0, 64, 32), palette.Plan9)
	var file bytes.Buffer
	_ = gif.EncodeAll(&file, &gif.GIF{Image: []*image.Paletted{frame, frame, frame}, Delay: []int{20, 20, 20}}) // A buffer takes any write.
	return file.Bytes()
}

func isPNG(width, height int) func([]byte) error {
	return func(file []byte) error {
		picture, err := png.Decode(bytes.NewReader(file))
		if err == nil && picture.Bounds().Size() != image.Pt(width, height) {
			err = fmt.Errorf("the picture's size is %v, not (%d,%d)", picture.Bounds().Size(), width, height)
		}
		return err
	}
}

func isMP4(file []byte) error {
	if bytes.Index(file, []byte("ftyp")) != 4 || !bytes.Contains(file, []byte("moov")) {
		return fmt.Errorf("the file is not a whole MP4: it has %d bytes, and starts with %.12q", len(file), file)
	}
	return nil
}
