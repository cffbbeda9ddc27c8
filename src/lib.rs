#![allow(dead_code, unused_imports)]
mod config;
mod error;
mod inspect;
mod kernel;
mod limits;
mod model;
mod nn;
