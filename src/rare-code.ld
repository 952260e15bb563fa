/* Sets apart the code that many gateways never run. Linux maps a program's pages in large groups, so
   while this lies between the rest, it counts as resident all the same. A stale name costs only memory. */
SECTIONS {
  .text.tls : {
    *(.text.*rustls* .text.*webpki* .text.*4ring* .text.*x509_parser* .text.*oid_registry* .text.*asn1_rs*)
    *libring-*:*(.text .text.*)
  }
  .text.export : {
    *(.text.*opentelemetry_* .text.*tonic* .text.*prost* .text.*tower*)
    *(.text.*2h2* .text.*h2..* .text.*reqwest* .text.*hyper_util*)
  }
  .text.login : { *(.text.*rmcp* .text.*oauth2* .text.*upstream*auth*) }
  .text.failures : { *(.text.*diagnose* .text.*jiff* .text.*gimli* .text.*addr2line* .text.*miniz_oxide*) }
  .text.configs : { *(.text.*regex_* .text.*saphyr* .text.*toml_* .text.*encoding_rs*) }
  .text.commands : {
    *(.text.*cli*install* .text.*cli*login* .text.*waterfall* .text.*serve*page*)
    *(.text.*clap_complete* .text.*indicatif*)
  }
} INSERT AFTER .text;
