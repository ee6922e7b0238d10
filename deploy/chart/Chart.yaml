apiVersion: v2
name: repin
description: Keeps the container images in a GitOps repository up to date, in the place of Flux's image controllers or Argo CD Image Updater
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
